"""What every step of the gate knows about text: values, labels, masks, edits, sentences and files."""
