"""The types of the values in a traced function: numbers, pointers, arrays and vectors."""
