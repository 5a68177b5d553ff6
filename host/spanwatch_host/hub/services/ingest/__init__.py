"""The hub's side of MQTT."""
