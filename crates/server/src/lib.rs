//! Reports, orders, policy, approvals and a dashboard for many teams.
