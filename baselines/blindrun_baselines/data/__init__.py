"""Text preprocessing, word tokenisation, and readers of lexicons and word vectors."""
