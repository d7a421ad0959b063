"""From a stored model and a request to an answer."""
