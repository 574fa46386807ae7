from datakiln.workflow.script import main, refuse

if __name__ == "__main__":
    main(refuse)
