"""Show a study: as text, JSON, Matplotlib figures and one HTML page. Nothing is measured here."""
