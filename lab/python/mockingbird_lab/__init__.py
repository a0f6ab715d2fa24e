"""The field's attacks on Mockingbird and its rivals. `python -m mockingbird_lab` runs them."""
