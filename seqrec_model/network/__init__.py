"""The recurrent network: embeddings, encoder and output."""
