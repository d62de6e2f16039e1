"""Everything that reads wording: redaction, sentences, terms and shell commands."""
