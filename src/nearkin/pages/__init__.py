"""Results as single HTML files to hand over. The evaluation's report is built on the same parts."""
