"""A chat turn, its prompt, working memory and personas."""
