"""Pictures, each an observer. matplotlib is loaded only when one is drawn."""
