CREATE TABLE purchases (
    customer  text,
    item      text NOT NULL,
    amount    numeric NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now()
);
