"""One file for each command. Each imports heavy libraries only when it runs, so help is quick."""
