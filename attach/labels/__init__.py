"""Labels: the path language, where each library keeps a request's identity, and the labels that follow."""
