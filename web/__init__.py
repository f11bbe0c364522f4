"""The UI and its JSON API."""
