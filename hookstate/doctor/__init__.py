"""`hookstate doctor`: `examination` gathers the facts, `checks` judges them, `text` prints."""
