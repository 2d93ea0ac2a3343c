"""The model file: settings and named arrays, with no pickle. This layer imports no other."""
