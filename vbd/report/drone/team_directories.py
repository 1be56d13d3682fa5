"""Where each team's files are, relative to an output directory."""

TEAMS_DIRECTORY = "teams"


def get_team_directory(team: int) -> str:
    return f"{TEAMS_DIRECTORY}/{team:02}"
