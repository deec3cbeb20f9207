"""The Docker registry's endpoints on the site: token authentication, and a gateway that meters pushes."""
