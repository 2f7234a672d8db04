"""Values on their way into the records: JSON by annotation, digests, and what people type."""
