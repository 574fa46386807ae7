def example(folder):
    rows = [f'"Review {n}, which is {"très " * n}long",{("bad", "good")[n % 2]}' for n in range(12)]
    (folder / "reviews.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    return {"source": "text", "path": str(folder / "reviews.csv")}
