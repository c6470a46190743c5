"""The ground truth: finds known values in a text. It shares no code with the gates, which do not know them."""
