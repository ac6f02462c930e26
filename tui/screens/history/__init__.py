"""The screens of past runs and breaches."""
