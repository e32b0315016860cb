"""hdgist"""
