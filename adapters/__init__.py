"""Each sub-package translates one platform's wire format to and from neutral messages. None knows of runs."""
