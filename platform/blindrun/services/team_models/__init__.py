"""The models that teams upload, to mount them in their submissions."""
