"""What each provider's API accepts, and the clients that call it."""
