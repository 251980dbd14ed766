"""One folder a lesson. docs/writing-lessons.md describes its files."""
