"""When a larger team helps, and how large a team is worth paying for."""
