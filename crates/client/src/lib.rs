//! Talks to the server, and keeps reports while it is away.
