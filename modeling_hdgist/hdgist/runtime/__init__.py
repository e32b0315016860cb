"""The tuned CPU path, the shortlist, and the caller that joins them."""
