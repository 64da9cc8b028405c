"""The parts of revision 0002."""
