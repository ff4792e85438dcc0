"""Forms, each a view of a specification that the API also takes."""
