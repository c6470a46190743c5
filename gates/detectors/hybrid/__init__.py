"""The hybrid gate: rules, a tagger, what the prompt gives away, and a policy that weighs them."""
