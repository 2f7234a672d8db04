"""How every outgoing connection treats proxies and certificates. It imports nothing else of Handrail's."""
