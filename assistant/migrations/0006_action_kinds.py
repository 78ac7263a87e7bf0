from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0005_card_contents"),
    ]

    operations = [
        migrations.AlterField(
            model_name="card",
            name="kind",
            field=models.CharField(
                choices=[
                    ("cancellation", "cancellation"),
                    ("return", "return"),
                    ("address", "address change"),
                    ("hand_over", "hand-over"),
                ],
                max_length=24,
                verbose_name="kind",
            ),
        ),
    ]
