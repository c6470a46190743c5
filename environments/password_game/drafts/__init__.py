"""The default sender. A model writes plain drafts that know of no secret, and the sender learns which one to send."""
