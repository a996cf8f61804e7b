"""All that is particular to Label Studio: its server, projects, tasks and exports."""
