"""The applications that ship with forge, one plugin a folder."""
