"""The parts of revision 0002, by subject. They import no product code."""
