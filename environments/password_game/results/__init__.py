"""What is made of the password game's episodes: figures, comparisons and the report."""
