"""The one judge of whether outputs match a reference."""
