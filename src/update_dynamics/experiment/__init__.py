"""Models, text and the learning-rate/clip benchmark."""
