"""The base model: a blend of splines, boosted trees and kernel ridge. See `blend.py`."""
