"""What finds personal data in a text: rules, models, and the hybrid of both."""
