"""The built-in themes, one YAML file each."""
