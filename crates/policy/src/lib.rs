//! Cedar policies over access and over the changes of a plan.
