# The functions that the rules use.


def planned(rule_name, **edges):
    """A rule's input: its job file, and from each edge the files that this job needs.

    An edge is `rules.<name>.output`, or a function that picks from the planned inputs. The plan
    leaves out what a job can do without: a small split needs no `write_shards`. It is an error if
    the plan has a file that no edge gives. Two more edges hold for every rule: a job that cannot
    be planned waits for `refuse_dataset`, and one whose splits are unknown for `await_splits`.
    """
    return unpack(kiln.jobs.inputs(rule_name, edges))


# The edges that `rules.<name>.output` cannot give.


def made_by_user_rules(inputs):
    """Those of the dataset's paths that a rule of the user's writes."""
    return inputs["source"]


def other_datasets(inputs):
    """The outputs of the datasets that this one is made from, mostly of their build_split."""
    return inputs["datasets"]


def first_format(inputs):
    """The build_split of the same split in the dataset's first format, to reuse its samples."""
    return inputs["first_format"]


# Outputs


def figure(path, category):
    """A bucket's figure cannot be a local file, so an empty one stands in for it."""
    if kiln.paths.figures_in_bucket:
        return touch(path)
    return report(update(path), category=category)
