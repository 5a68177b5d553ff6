"""The pages that people use. The hub renders them, and a small script keeps them current."""
