"""The player's side of the server: a recording's pictures and objects, and the corrections made on them."""

from annotate.review.player.routes import player_routes

__all__ = ["player_routes"]
