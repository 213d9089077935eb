"""The forms that a run of a Frame's columns can take. Nothing outside ``Frame`` tells them apart."""
