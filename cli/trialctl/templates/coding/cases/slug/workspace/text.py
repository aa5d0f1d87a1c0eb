def slug(title: str) -> str:
    return "-".join(title.split())
