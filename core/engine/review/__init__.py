"""What a person does in a review besides deciding: running the test, and committing what they have viewed."""
